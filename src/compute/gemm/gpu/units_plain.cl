// The fragments of matrix_units.cl in plain OpenCL C: slow, but it lets any device test the rest.

#define SUB_GROUP_SIZE 32
#define SUMS 8
#define SUB_GROUP_LANE ((int)get_local_id(0) % SUB_GROUP_SIZE)

typedef struct {
  local const ushort* corner;
  int line_step, depth_step;
} Fragment;

INLINE int row_of_sum(int i) { return SUB_GROUP_LANE / 2; }
INLINE int column_of_sum(int i) { return SUB_GROUP_LANE % 2 * SUMS + i; }

INLINE Fragment load_fragment(local const ushort* corner, int pitch, bool along_k) {
  const Fragment fragment = {corner, along_k ? pitch : 1, along_k ? 1 : pitch};
  return fragment;
}

INLINE float element(Fragment of, int line, int depth) {
  return decode(of.corner[line * of.line_step + depth * of.depth_step]).s0;
}

INLINE void multiply_fragments(Fragment a, Fragment b, float sums[SUMS]) {
  ROLLED for (int i = 0; i < SUMS * 16; ++i) {
    sums[i / 16] += element(a, row_of_sum(i / 16), i % 16) * element(b, column_of_sum(i / 16), i % 16);
  }
}
