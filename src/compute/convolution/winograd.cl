// Takes 6x6 tiles of an image INWARDS to 36 planes, or such planes out to 4x4 tiles. The points are 0, +-NEAR, +-FAR
// and infinity, which round less than the usual 1 and 2.

#define NEAR 0.625f
#define FAR 1.5f

typedef struct {
  long image, height, width, channels, top, left, down, across, first, planes, plane, pitch, piece, pieces;
} Tiles;

INLINE void spread(const T d[6], T* out, int step) {
  const T even_near = d[4] - FAR * FAR * d[2], odd_near = d[3] - FAR * FAR * d[1];
  const T even_far = d[4] - NEAR * NEAR * d[2], odd_far = d[3] - NEAR * NEAR * d[1];
  out[0] = NEAR * NEAR * FAR * FAR * d[0] + (d[4] - (NEAR * NEAR + FAR * FAR) * d[2]);
  out[step] = even_near + NEAR * odd_near;
  out[2 * step] = even_near - NEAR * odd_near;
  out[3 * step] = even_far + FAR * odd_far;
  out[4 * step] = even_far - FAR * odd_far;
  out[5 * step] = NEAR * NEAR * FAR * FAR * d[1] + (d[5] - (NEAR * NEAR + FAR * FAR) * d[3]);
}

INLINE void collect(const T m[6], T* out, int step) {
  const T even_near = m[1] + m[2], odd_near = m[1] - m[2], even_far = m[3] + m[4], odd_far = m[3] - m[4];
  out[0] = m[0] + even_near + even_far;
  out[step] = NEAR * odd_near + FAR * odd_far;
  out[2 * step] = NEAR * NEAR * even_near + FAR * FAR * even_far;
  out[3 * step] = NEAR * NEAR * NEAR * odd_near + (FAR * FAR * FAR * odd_far + m[5]);
}

KERNEL winograd(global Stored* images, global Stored* planes, Tiles t EPILOGUE_PARAMETERS, Tasks tasks) {
  const Epilogue epilogue = EPILOGUE;
  const Index height = t.height, width = t.width, channels = t.channels, plane = t.plane;
  images += t.image;
  EACH_TASK (task, tasks) {
    const Index tile = (Index)task / (Index)t.pieces, start = (task - tile * t.pieces) * t.piece;
    const Index band = (Index)(t.first + tile) / (Index)t.across, image = band / (Index)t.down;
    const Index top = (band - image * t.down) * 4 + (INWARDS ? t.top : 0);
    const Index left = (t.first + tile - band * t.across) * 4 + (INWARDS ? t.left : 0);
  ROLLED for (Index next = start; next < min(start + (Index)t.piece, channels); next += W) {
      const Index channel = min(next, channels - W);  // the last vector overlaps the one before
      const Index corner = ((image * height + top) * width + left) * channels + channel;
      global Stored* points = planes + t.planes + tile * t.pitch + channel;
      T line[6], turned[36];
#if INWARDS
      UNROLL_ON_GPU for (int y = 0; y < 6; ++y) {
        const bool has_row = top + y >= 0 && top + y < height;
        UNROLL for (int x = 0; x < 6; ++x) {
          global const Stored* pixel = images + corner + (y * width + x) * channels;
          if (x >= 2) PREFETCH_FAR(pixel + 4 * channels);
          line[x] = has_row && left + x >= 0 && left + x < width ? load(pixel, 1, W) : C(0);
        }
        spread(line, turned + y, 6);
      }
      UNROLL_ON_GPU for (int x = 0; x < 6; ++x) {
        spread(turned + 6 * x, line, 1);
        UNROLL for (int y = 0; y < 6; ++y) {
          PREFETCH(points + (6 * y + x) * plane + 2 * W);
          store(points + (6 * y + x) * plane, 1, W, line[y]);
        }
      }
#else
      UNROLL_ON_GPU for (int x = 0; x < 6; ++x) {
        UNROLL for (int y = 0; y < 6; ++y) {
          PREFETCH(points + (6 * y + x) * plane + 2 * W);
          line[y] = load(points + (6 * y + x) * plane, 1, W);
        }
        collect(line, turned + x, 6);
      }
      UNROLL_ON_GPU for (int y = 0; y < 4; ++y) {
        collect(turned + 6 * y, line, 1);
        UNROLL for (int x = 0; x < 4; ++x) {
          const Index at = corner + (y * width + x) * channels;
          PREFETCH_FAR(images + at + 4 * channels);
          if (top + y < height && left + x < width) store(images + at, 1, W, finish(&epilogue, line[x], at, channel, W));
        }
      }
#endif
    }
  }
}
