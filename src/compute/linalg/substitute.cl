// Solves for right-hand sides with a lower triangle of up to PANEL rows, in their place. The solved rows stay close at
// hand, since they may lie far apart.

#define SUBSTITUTE_PARAMETERS \
  global const Z *triangles, Placement at, long size, global Z *sides, Placement b_at, long width, int unit, Tasks tasks

#if CPU_STYLE

#if COMPLEX
#define Lanes Complex
#define LOAD_ROW(i) complex_load((global const S*)(b + (i) * b_at.row), b_at.column, count)
#define STORE_ROW(i, x) complex_store((global S*)(b + (i) * b_at.row), b_at.column, count, x)
#define EVERYWHERE(z) complex_of((T)((z).x), (T)((z).y))
#define LESS_MULTIPLE(sum, x, z) complex_subtract(sum, complex_multiply(x, EVERYWHERE(z)))
#define OVER(x, z) complex_divide(x, EVERYWHERE(z))
#else
#define Lanes T
#define LOAD_ROW(i) load((global const Stored*)(b + (i) * b_at.row), b_at.column, count)
#define STORE_ROW(i, x) store((global Stored*)(b + (i) * b_at.row), b_at.column, count, x)
#define LESS_MULTIPLE(sum, x, z) ((sum) - (x) * (z))
#define OVER(x, z) divided(x, (T)(z))
#endif

// A task has a vector of them.
KERNEL substitute(SUBSTITUTE_PARAMETERS) {
  const long vectors = (width + W - 1) / W;
  EACH_TASK (task, tasks) {
    const long matrix = task / vectors, column = (task - matrix * vectors) * W;
    const int count = lanes_for(width - column);
    global const Z* row = MATRIX(triangles, at, matrix);
    global Z* b = MATRIX(sides, b_at, matrix) + column * b_at.column;
    Lanes solved[PANEL];
    ROLLED
    for (int i = 0; i < size; ++i, row += at.row) {
      Lanes x = LOAD_ROW(i);
      ROLLED
      for (int j = 0; j < i; ++j) x = LESS_MULTIPLE(x, solved[j], row[j * at.column]);
      if (!unit) x = OVER(x, row[i * at.column]);
      solved[i] = x;
      STORE_ROW(i, x);
    }
  }
}

#else

// A task has one of them. The group moves its sides in and out together, along the way that they lie.
#define EACH_ELEMENT(statement)                                                                                   \
  ROLLED                                                                                                          \
  for (uint number = item; number < size * GROUP; number += GROUP) {                                              \
    const int i = lies_down ? number % (uint)size : number / GROUP, own = lies_down ? number / (uint)size : item; \
    if (own < count) statement;                                                                                   \
  }
#define IN_MEMORY sides[starts[own] + i * b_at.row]
#define SOLVED(i, own) solved[(i) * (GROUP + 1) + (own)]

KERNEL substitute(SUBSTITUTE_PARAMETERS) {
  local Z solved[PANEL * (GROUP + 1)];
  local Z triangle[PANEL * (PANEL + 1) / 2];  // if the whole group has the same
  local long starts[GROUP];
  const int item = get_local_id(0), count = min(tasks.count - (long)group_id() * GROUP, (long)GROUP);
  const long matrix = item_id() / width;
  const bool lies_down = abs(b_at.row) == 1;
  starts[item] = b_at.offset + matrix * b_at.batch + (item_id() - matrix * width) * b_at.column;
  const long first_matrix = (long)group_id() * GROUP / width;
  const bool shares = (long)group_id() * GROUP + count <= (first_matrix + 1) * width;
  ROLLED
  for (int number = item; number < (shares ? PANEL * PANEL : 0); number += GROUP) {
    const int i = abs(at.row) == 1 ? number % PANEL : number / PANEL,
              j = abs(at.row) == 1 ? number / PANEL : number % PANEL;
    if (j <= i && i < size)
      triangle[i * (i + 1) / 2 + j] = MATRIX(triangles, at, first_matrix)[i * at.row + j * at.column];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_ELEMENT(SOLVED(i, own) = IN_MEMORY)
  barrier(CLK_LOCAL_MEM_FENCE);
  global const Z* row = MATRIX(triangles, at, matrix);
  ROLLED
  for (int i = 0; i < (item < count ? size : 0); ++i, row += at.row) {
#define FACTOR(j) (shares ? triangle[i * (i + 1) / 2 + (j)] : row[(j) * at.column])
    Z x = SOLVED(i, item);
    UNROLL_BY(4)
    for (int j = 0; j < i; ++j) x -= times(SOLVED(j, item), FACTOR(j));
    SOLVED(i, item) = unit ? x : over(x, FACTOR(i));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_ELEMENT(IN_MEMORY = SOLVED(i, own))
}

#endif
