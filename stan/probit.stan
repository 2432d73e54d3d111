/**
 * log(erfc(x)) for x of 25 or more, from the asymptotic series, which is exact to rounding there.
 */
vector log_erfc_tail(vector x) {
  return log1p(-0.5 ./ square(x) + 0.75 * inv_square(square(x))
               - 1.875 * inv_square(x .* square(x)) + 6.5625 * inv_square(square(square(x))))
         - square(x) - log(x * sqrt(pi()));
}

/**
 * How far each x lies above 25, or zero.
 */
vector past_25(vector x) {
  return (x - 25 + abs(x - 25)) / 2;
}

/**
 * log(erfc(x)) for any x.
 */
vector log_erfc(vector x) {
  return log(erfc(x - past_25(x))) + log_erfc_tail(25 + past_25(x)) - log(erfc(25));
}

/**
 * The sum of count * log(erfc(x)), where erfc(x) = 2 * Phi(-sqrt(2) * x).
 *
 * erfc is several times faster than the normal log cdf, but it underflows past 26. This avoids max, fmin
 * and loops over x, because each makes stanc store x in a form that is slower to differentiate.
 *
 * @param bound At least the largest x. One below 25 saves a pass over x.
 */
real sum_log_erfc(vector x, real bound, data vector count) {
  real total;
  if (bound < 25 || sum(exp(x)) < exp(25)) {
    total = dot_product(count, log(erfc(x)));
  } else {
    total = dot_product(count, log_erfc(x));
  }
  return total;
}
