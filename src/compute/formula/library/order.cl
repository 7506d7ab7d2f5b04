// An element's bits, changed to compare as an unsigned number. `infinity` has the bits of a float's, and is 0 for
// integers. All NaNs become one number above infinity, and the two zeros become equal.
INLINE T order_key(T bits, T sign_bit, T infinity) {
  const T magnitude = bits & (sign_bit - 1);
  const T of_number = where(mask((bits & sign_bit) != 0), sign_bit - magnitude, sign_bit + magnitude);
  const T of_float = where(mask(magnitude > infinity), sign_bit + infinity + 1, of_number);
  return where(mask(infinity == 0), bits ^ sign_bit, of_float);
}
