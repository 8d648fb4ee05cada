# Run in this folder: R's values for influence, interactions, sets with several cases, and nnet.
library(survival); library(nnet)
d <- read.csv("development.csv"); d$log_fit <- log1p(d$fit)
g <- glm(outcome ~ age + sex + log_fit + history, binomial, d, control = list(epsilon = 1e-14))
added <- function(term) anova(g, update(g, paste(". ~ . +", term)), test = "LRT")[2, c("Deviance", "Df")]
m <- read.csv("matched.csv"); m$merged <- m$stratum %/% 3
merged <- clogit(case ~ bleeding + hb + strata(merged), m, method = "exact")
set.seed(1)
x <- scale(d[c("age", "hb", "log_fit")])
net <- nnet(x, d$outcome, size = 2, decay = 0.1, entropy = TRUE, maxit = 5000, reltol = 1e-14, trace = FALSE)
jsonlite::write_json(list(
  influence = list(leverage = hatvalues(g)[1:8], cooks_distance = cooks.distance(g)[1:8],
                   standardised_residual = rstandard(g)[1:8]),
  interactions = list("age x sex" = unlist(added("age:sex")), "log_fit x history" = unlist(added("log_fit:history"))),
  merged_sets = list(coefficients = coef(merged), se = sqrt(diag(vcov(merged))), loglik = merged$loglik[2]),
  nnet = list(weights = net$wts, objective = net$value, risks = net$fitted.values[1:8])
), "expected_regression_extras.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
