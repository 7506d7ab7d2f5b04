// A work-group's part of a tiled product, and tables of where its lines and terms lie. The tables take all divisions
// out of the main loop.

#define BAND 8  // rows of tiles that go through the columns together, so that both inputs stay in the cache

typedef struct {
  Index m, n, k;         // the first row, column and term
  Index rows, columns;   // how many of the tile's exist
  Index skipped, depth;  // the first slab starts `skipped` terms before k, so that the last ends at `depth` exactly
  Offsets first;         // offsets in a, b and c, and the place
  Offsets m_sizes, n_sizes, k_sizes;
} WorkTile;

// Lines are the rows, then the columns. Offsets into the inputs are in bytes. Terms come in a ring of two CHUNKs.
typedef struct __attribute__((aligned(32))) {
  Offset line[TILE_M + TILE_N], line_place[TILE_M + TILE_N];
  Index line_in_c[TILE_M + TILE_N];
  Offset term_a[2 * CHUNK], term_b[2 * CHUNK], term_place[2 * CHUNK];
} Tables;

// `from` is aligned to `count` of them.
INLINE void read_offsets(Offset* to, local const Offset* from, int count) {
  UNROLL
  for (int i = 0; i + 4 <= count; i += 4) {
    const Offsets four = *(local const Offsets*)(from + i);
    to[i] = four.s0, to[i + 1] = four.s1, to[i + 2] = four.s2, to[i + 3] = four.s3;
  }
  UNROLL
  for (int i = count / 4 * 4; i < count; ++i) to[i] = from[i];
}

// The whole problem, from which a group then takes its part.
INLINE void start_work(WorkTile* work, const Problem* p) {
  work->rows = p->m.count;
  work->columns = p->n.count;
  work->depth = p->k.count;
  work->first = (Offsets)(p->first_a, p->first_b, 0, p->first_place);
  work->m_sizes = sizes_of(&p->m);
  work->n_sizes = sizes_of(&p->n);
  work->k_sizes = sizes_of(&p->k);
}

// Takes a tile from `group`, of so many rows and columns of them.
INLINE void take_tile(WorkTile* work, Offset* group, Offset down, Offset across) {
  Offset tile = take_digit(group, down * across);
  Offset in_band = take_digit(&tile, BAND * across);
  work->m = (tile * BAND + take_digit(&in_band, min(down - tile * BAND, (Offset)BAND))) * TILE_M;
  work->n = in_band * TILE_N;
}

// Narrows a ragged problem to one entry of the batch.
INLINE void enter_part(WorkTile* work, const Problem* p, global const long* part, bool of_m) {
  const Offsets m = strides_of(&p->m.axes[0]), k = strides_of(&p->k.axes[0]);
  work->first += (Offset)part[0] * (of_m ? (Offsets)(m.x, 0, m.y, 0) : (Offsets)(k.x, k.y, 0, 0));
  work->rows = of_m ? part[1] : work->rows;
  work->depth = of_m ? work->depth : part[1];
}

// Cuts the work tile to the ends of the ranges.
INLINE void cut_work(WorkTile* work, Index share_k) {
  work->rows = clamp(work->rows - work->m, (Index)0, (Index)TILE_M);
  work->columns = clamp(work->columns - work->n, (Index)0, (Index)TILE_N);
  const Index terms = work->rows > 0 && work->columns > 0 ? clamp(work->depth - work->k, (Index)0, share_k) : 0;
  work->depth = max((terms + TILE_K - 1) & -TILE_K, (Index)TILE_K);
  work->skipped = work->depth - terms;
}

INLINE void tabulate_line(local Tables* tables, uint entry, Offsets at, Offset first, Offset first_place, Offset size) {
  tables->line[entry] = (first + at.x) * size;
  tables->line_in_c[entry] = at.y;
  if (TABULATED) tables->line_place[entry] = first_place + at.z;
}

// Lines past the end repeat the start of the range, so loaders need no test for them.
INLINE void tabulate_lines(local Tables* tables, const WorkTile* work, const Problem* p) {
  if (ITEM < TILE_M) {
    const Offsets at = locate_within(&p->m, work->m_sizes, (int)ITEM < work->rows ? work->m + ITEM : 0);
    tabulate_line(tables, ITEM, at, work->first.x, work->first.w, sizeof(Stored));
  }
  if (ITEM < TILE_N) {
    const Offsets at = locate_within(&p->n, work->n_sizes, (int)ITEM < work->columns ? work->n + ITEM : 0);
    tabulate_line(tables, TILE_M + ITEM, at, work->first.y, work->first.w, sizeof(Stored_b));
  }
}

// For the CHUNK of terms from `start`, which counts from the first slab's start.
INLINE void tabulate_terms(local Tables* tables, const WorkTile* work, const Problem* p, Index start) {
  if (!TABULATED || ITEM >= CHUNK) return;
  const Index term = start + (int)ITEM, slot = term & (2 * CHUNK - 1);
  const Offsets at = locate_within(&p->k, work->k_sizes, work->k + max(term - work->skipped, (Index)0));
  tables->term_a[slot] = at.x * (Offset)sizeof(Stored);
  tables->term_b[slot] = at.y * (Offset)sizeof(Stored_b);
  tables->term_place[slot] = at.z;
}
