"""The works that a methods paragraph may cite."""

WORKS = {
    "Besag et al. 1995": "Besag, J., Green, P., Higdon, D. and Mengersen, K. (1995). Bayesian computation and "
    "stochastic systems. Statistical Science 10, 3–41.",
    "Carpenter et al. 2017": "Carpenter, B., Gelman, A., Hoffman, M. D., Lee, D., Goodrich, B., Betancourt, M., "
    "Brubaker, M., Guo, J., Li, P. and Riddell, A. (2017). Stan: a probabilistic programming language. Journal of "
    "Statistical Software 76(1).",
    "Eilers and Marx 1996": "Eilers, P. H. C. and Marx, B. D. (1996). Flexible smoothing with B-splines and "
    "penalties. Statistical Science 11, 89–121.",
    "Fienberg and Mason 1979": "Fienberg, S. E. and Mason, W. M. (1979). Identification and estimation of "
    "age-period-cohort models in the analysis of discrete archival data. Sociological Methodology 10, 1–67.",
    "Hastie and Tibshirani 1993": "Hastie, T. and Tibshirani, R. (1993). Varying-coefficient models. Journal of "
    "the Royal Statistical Society B 55, 757–796.",
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting "
    "path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research 15, 1593–1623.",
    "Holford 1983": "Holford, T. R. (1983). The estimation of age, period and cohort effects for vital rates. "
    "Biometrics 39, 311–324.",
    "Kuang, Nielsen and Nielsen 2008": "Kuang, D., Nielsen, B. and Nielsen, J. P. (2008). Identification of the "
    "age-period-cohort model and the extended chain-ladder model. Biometrika 95, 979–986.",
    "Riebler and Held 2010": "Riebler, A. and Held, L. (2010). The analysis of heterogeneous time trends in "
    "multivariate age-period-cohort models. Biostatistics 11, 57–69.",
    "Riebler et al. 2016": "Riebler, A., Sørbye, S. H., Simpson, D. and Rue, H. (2016). An intuitive Bayesian spatial "
    "model for disease mapping that accounts for scaling. Statistical Methods in Medical Research 25, 1145–1165.",
    "Rubin 1987": "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Stegmueller 2014": "Stegmueller, D. (2014). Bayesian hierarchical age-period-cohort models with "
    "time-structured effects: an application to religious voting in the US, 1972–2008. Electoral Studies 33, 52–62.",
    "Sørbye and Rue 2014": "Sørbye, S. H. and Rue, H. (2014). Scaling intrinsic Gaussian Markov random field "
    "priors in spatial modelling. Spatial Statistics 8, 39–51.",
    "Vehtari et al. 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B. and Bürkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of MCMC. Bayesian "
    "Analysis 16, 667–718.",
    "Williams and Savitsky 2021": "Williams, M. R. and Savitsky, T. D. (2021). Uncertainty estimation for "
    "pseudo-Bayesian inference under complex sampling. International Statistical Review 89, 72–107.",
    "Yang and Land 2006": "Yang, Y. and Land, K. C. (2006). A mixed models approach to the age-period-cohort "
    "analysis of repeated cross-section surveys, with an application to data on trends in verbal test scores. "
    "Sociological Methodology 36, 75–97.",
}


class Citations:
    """Call it to cite. It then lists the works that were cited, and no others."""

    def __init__(self) -> None:
        self._cited: set[str] = set()

    def __call__(self, *keys: str) -> str:
        self._cited.update(WORKS[key] for key in keys)
        return f"({'; '.join(keys)})"

    def references(self) -> list[str]:
        return [work for work in WORKS.values() if work in self._cited]
