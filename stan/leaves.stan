/**
 * One kind of coefficient in every group, from parameters that are close to standard normal.
 *
 * Given what came before, the groups are independent, and each is drawn as a block of transport is.
 *
 * @param z The parameters
 * @param variance Of each coefficient under the normal approximation, before the noise widens it
 * @param noise How much wider the likelihood is than its approximation
 * @param precision_times_mean Of each coefficient, given what came before
 */
vector departures(vector z, vector variance, real noise, vector precision_times_mean) {
  return noise * sqrt(variance) .* z + variance .* precision_times_mean;
}
