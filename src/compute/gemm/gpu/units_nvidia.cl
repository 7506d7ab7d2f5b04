// The fragments of matrix_units.cl on NVIDIA's tensor cores, from compute capability 8. The layouts are those of
// mma.m16n8k16 in the PTX manual.

#define SUB_GROUP_SIZE 32
#define SUMS 8
#define SUB_GROUP_LANE ((int)get_local_id(0) % SUB_GROUP_SIZE)

// Four squares of 8x8: the two halves of the lines, for each half of k.
typedef struct {
  uint square[4];
} Fragment;

INLINE int row_of_sum(int i) { return SUB_GROUP_LANE / 4 + i / 2 % 2 * 8; }
INLINE int column_of_sum(int i) { return SUB_GROUP_LANE % 4 * 2 + i % 2 + i / 4 * 8; }

#define LOAD_SQUARES(how, f, from)                                                          \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3},[%4];"        \
               : "=r"(f.square[0]), "=r"(f.square[1]), "=r"(f.square[2]), "=r"(f.square[3]) \
               : "r"((uint)(size_t)(from))                                                  \
               : "memory")

// Each work-item names one row of one square.
INLINE Fragment load_fragment(local const ushort* corner, int pitch, bool along_k) {
  const int line = SUB_GROUP_LANE / 8 % 2 * 8, depth = SUB_GROUP_LANE / 16 * 8;
  Fragment fragment;
  if (along_k) {
    LOAD_SQUARES("", fragment, corner + (line + SUB_GROUP_LANE % 8) * pitch + depth);
  } else {
    LOAD_SQUARES(".trans", fragment, corner + (depth + SUB_GROUP_LANE % 8) * pitch + line);
  }
  return fragment;
}

#if BFLOAT16
#define TYPES "bf16.bf16"
#else
#define TYPES "f16.f16"
#endif

INLINE void multiply_fragments(Fragment a, Fragment b, float sums[SUMS]) {
  UNROLL for (int side = 0; side < 2; ++side) {
    float* four = sums + 4 * side;
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPES ".f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
                 : "+f"(four[0]), "+f"(four[1]), "+f"(four[2]), "+f"(four[3])
                 : "r"(a.square[0]), "r"(a.square[1]), "r"(a.square[2]), "r"(a.square[3]), "r"(b.square[side]), "r"(b.square[2 + side]));
  }
}
