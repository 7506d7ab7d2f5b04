// A task solves for a vector of right-hand sides with a lower triangle of up to PANEL rows, in their place. A CPU keeps
// the solved rows beside it, since they may lie far apart.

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

KERNEL substitute(global const Z* triangles, Placement at, long size, global Z* sides, Placement b_at, long width,
                  int unit, Tasks tasks) {
  const long vectors = (width + W - 1) / W;
  EACH_TASK (task, tasks) {
    const long matrix = task / vectors, column = (task - matrix * vectors) * W;
    const int count = lanes_for(width - column);
    global const Z* row = MATRIX(triangles, at, matrix);
    global Z* b = MATRIX(sides, b_at, matrix) + column * b_at.column;
    Lanes solved[CPU_STYLE ? PANEL : 1];
    ROLLED
    for (int i = 0; i < size; ++i, row += at.row) {
      Lanes x = LOAD_ROW(i);
      ROLLED
      for (int j = 0; j < i; ++j) x = LESS_MULTIPLE(x, CPU_STYLE ? solved[j] : LOAD_ROW(j), row[j * at.column]);
      if (!unit) x = OVER(x, row[i * at.column]);
      if (CPU_STYLE) solved[i] = x;
      STORE_ROW(i, x);
    }
  }
}
