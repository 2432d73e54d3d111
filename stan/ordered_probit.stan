/**
 * The sum of count * log(erfc(near) - erfc(far)), for near < far, with a far tail as in sum_log_erfc.
 *
 * The other tail rounds to log(0) once far is below -6, so each row is turned to have far above 0 at the mode.
 */
real sum_log_erfc_gap(vector near, vector far, real bound, data vector count) {
  real total;
  if (bound < 25 || sum(exp(near)) < exp(25)) {
    total = dot_product(count, log(erfc(near) - erfc(far)));
  } else {
    total = dot_product(count, log_erfc(near) + log1m_exp(log_erfc(far) - log_erfc(near)));
  }
  return total;
}
