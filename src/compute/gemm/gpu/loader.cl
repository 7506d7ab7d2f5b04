// Moves slabs of one input, TILE_K terms of each of its lines, from global memory through registers to local memory,
// or straight there if COPIES_AHEAD. It is included for a and then for b, with:
//   OPERAND  a or b, which ends the names defined here
//   ALONG_K  whether neighbouring work-items load neighbouring terms, or else neighbouring lines
//   WIDTH    1, or the elements of an aligned vector that lies that way
//   PADDED   whether an element's place is tested
//   HALVES   whether only the halves of a vector are aligned, and may lie apart

#define OWN(name) JOIN(name##_, OPERAND)
#define IS_B_a 0
#define IS_B_b 1
#define LINES (OWN(IS_B) ? TILE_N : TILE_M)
#define SCALED (OWN(IS_B) && QUANTIZED)

// A work-item fetches from neighbouring rows of the slab, so it can read their offsets as a vector. If the slab has too
// few rows, the spare work-items stage nothing.
#define ACROSS ((ALONG_K ? TILE_K : LINES) / WIDTH)
#define SLAB_ROWS (ALONG_K ? LINES : TILE_K)
#define FETCHES ((SLAB_ROWS * ACROSS + GROUP - 1) / GROUP)
#define MY_ROW (ITEM / ACROSS % SLAB_ROWS * FETCHES)
#define IS_SPARE (GROUP > ACROSS * SLAB_ROWS && ITEM >= ACROSS * SLAB_ROWS)
#define MY_LINE (ALONG_K ? MY_ROW : ITEM % ACROSS * WIDTH)
#define MY_TERM (ALONG_K ? ITEM % ACROSS * WIDTH : MY_ROW)
// From those to the line and the term of a fetch.
#define LINE(f) (ALONG_K ? (f) : 0)
#define TERM(f) (ALONG_K ? 0 : (f))
#define GAP_AT(offsets) ((offsets)[WIDTH / 2] - (offsets)[0])

#if SCALED
#define ELEMENT uchar
#else
#define ELEMENT BITS
#endif
#if WIDTH == 1
typedef ELEMENT OWN(Piece);
#elif SCALED
typedef FetchedBytes OWN(Piece);
#else
typedef FetchedVector OWN(Piece);
#endif

// What is the same for every slab is worked out once, as Mesa moves nothing out of a loop. But registers are scarce on
// Intel, so the offsets of many lines are read again for each slab.
#define KEEPS_LINES (!ALONG_K || FETCHES < (TABULATED ? 4 : 8))
typedef struct {
  global const char* data;
  Offset start, step;  // of the terms, unless they are tabulated
  Offset gap;          // between HALVES
  uint term, entry, staged;
  Offset line[FETCHES], place[FETCHES];
  OWN(Piece) next[FETCHES];        // still as they are stored: decoding them here would wait for the loads
  uint inside[(FETCHES + 3) / 4];  // a mask of a byte for each of them
#if OF_WORDS
  uint padding;
#endif
#if SCALED
  global const Stored_scale* scales;
  Stored_scale scale[FETCHES];
#endif
} OWN(Loader);

INLINE void OWN(read_lines)(OWN(Loader) * loader, local const Tables* tables) {
  read_offsets(loader->line, tables->line + loader->entry, ALONG_K ? FETCHES : 1);
  if (PADDED || SCALED) read_offsets(loader->place, tables->line_place + loader->entry, ALONG_K ? FETCHES : 1);
}

INLINE void OWN(start)(OWN(Loader) * loader, global const ELEMENT* data, local const Tables* tables, Offset step,
                       Index first) {
  loader->data = (global const char*)data;
  loader->step = step * (Offset)sizeof(ELEMENT);
  loader->start = (Offset)(first + MY_TERM) * loader->step;
  loader->term = MY_TERM;
  loader->entry = OWN(IS_B) * TILE_M + MY_LINE;
  loader->staged = (OWN(IS_B) * SLAB_A + position(LINES, ALONG_K, WIDTH, MY_LINE, MY_TERM)) * (uint)sizeof(Staged);
  if (HALVES) loader->gap = ALONG_K ? WIDTH / 2 * loader->step : GAP_AT(tables->line + loader->entry);
  if (KEEPS_LINES) OWN(read_lines)(loader, tables);
  if (KEEPS_LINES && !TABULATED) {
    UNROLL
    for (int f = 0; f <= LINE(FETCHES - 1); ++f) loader->line[f] += loader->start;
    loader->start = 0;
  }
}

// Loads the slab that starts at `k`, but for its first `skipped` terms. An element that does not exist is read from the
// start of the input, which needs no branch, and is dropped when it is staged.
INLINE void OWN(fetch)(OWN(Loader) * loader, local const Tables* tables, Offset top_bits, Offset lift, Index k,
                       int skipped, local char* slabs) {
  const uint slot = (k & (2 * CHUNK - 1)) + loader->term;
  Offset terms[FETCHES], places[FETCHES];
  if (!KEEPS_LINES) OWN(read_lines)(loader, tables);
  if (TABULATED) read_offsets(terms, tables->OWN(term) + slot, ALONG_K ? 1 : FETCHES);
  if (PADDED || SCALED) read_offsets(places, tables->term_place + slot, ALONG_K ? 1 : FETCHES);
  const Offset along = loader->start + (Offset)k * loader->step;
#if HALVES
  const Offset gap = ALONG_K && TABULATED ? GAP_AT(tables->OWN(term) + slot) : loader->gap;
#endif
  Offset stepped = loader->line[0] + along;
  UNROLL
  for (int f = 0; f < FETCHES; ++f) {
    const Offset at = TABULATED ? loader->line[LINE(f)] + terms[TERM(f)] : ALONG_K ? loader->line[f] + along : stepped;
    stepped += loader->step;
    const bool inside = skipped == 0 || (int)loader->term + TERM(f) >= skipped;
#if PADDED
    const Offset place = loader->place[LINE(f)] + places[TERM(f)];
    const int kept = inside & (((place | (place + lift)) & top_bits) == 0) ? -1 : 0;
#else
    const int kept = inside ? -1 : 0;
#endif
#if COPIES_AHEAD
    local Staged* to = (local Staged*)(slabs + loader->staged) + position(LINES, ALONG_K, WIDTH, LINE(f), TERM(f));
    if (!IS_SPARE) start_copy(to, loader->data + (at & kept), kept);
#elif HALVES
    const bool second_inside = ALONG_K ? (int)loader->term + WIDTH / 2 >= skipped : inside;
    loader->next[f] = (uint4)(inside ? *(global const uint2*)(loader->data + at) : (uint2)0,
                              second_inside ? *(global const uint2*)(loader->data + (Offset)(at + gap)) : (uint2)0);
#elif PADDED
    loader->inside[f / 4] = (f % 4 == 0 ? 0 : loader->inside[f / 4]) | (kept & (0xFFu << f % 4 * 8));
    loader->next[f] = *(global const OWN(Piece)*)(loader->data + (at & kept));
#else
#if SCALED
    loader->scale[f] = inside ? loader->scales[loader->place[LINE(f)] + places[TERM(f)]] : 0;
#endif
    loader->next[f] = inside ? *(global const OWN(Piece)*)(loader->data + at) : (OWN(Piece))0;
#endif
  }
}

INLINE void OWN(stage)(const OWN(Loader) * loader, local char* slabs) {
  if (COPIES_AHEAD || IS_SPARE) return;
  StagedVector pieces[FETCHES];
  UNROLL
  for (int f = 0; f < FETCHES; ++f) {
#if SCALED
    pieces[f] = scaled_weights((FetchedBytes)(loader->next[f]), (FETCHES > 1 ? f : MY_LINE) % 2,
                               decode_scale((VEC(BITS_scale))(loader->scale[f])).s0);
#else
    const int kept = PADDED ? (int)(loader->inside[f / 4] << (24 - f % 4 * 8)) >> 24 : -1;
    pieces[f] = to_staged((FetchedVector)(loader->next[f] & (FetchedLane)kept));
#endif
#if OF_WORDS
    pieces[f] |= (StagedVector)(loader->padding & ~kept);
#endif
  }
  stage_pieces((local Staged*)(slabs + loader->staged), LINES, ALONG_K, WIDTH, FETCHES, pieces);
}

#undef OPERAND
#undef ALONG_K
#undef WIDTH
#undef PADDED
#undef HALVES
#undef ELEMENT
