// Takes each two neighbouring lanes for a complex number. So the elements must come in order, from an even one on.
INLINE T pairs_times_i(T x) {
  T turned = x;
  turned.even = -x.odd;
  turned.odd = x.even;
  return turned;
}
