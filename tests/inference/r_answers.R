# Writes r_answers.json. Run it from this folder: Rscript r_answers.R
birthwt <- read.csv("../data/reference/data/birthwt.csv", stringsAsFactors = TRUE)
esoph <- read.csv("../data/reference/data/esoph.csv", stringsAsFactors = TRUE)
esoph$w <- 0.5 + seq_len(nrow(esoph)) %% 4 * 0.7
birthwt$w <- 0.3 + seq_len(nrow(birthwt)) %% 5 * 0.6

exact <- function(...) {
  call <- match.call()
  call[[1]] <- quote(glm)
  call$family <- quote(binomial)
  call$control <- list(epsilon = 1e-10)
  call$start <- unname(coef(suppressWarnings(eval.parent(call))))
  call$start[is.na(call$start)] <- 0
  fit <- suppressWarnings(eval.parent(call))
  fit$call$start <- NULL
  fit
}
tests <- function(fit) {
  found <- drop1(fit, test = "LRT")[-1, ]
  list(term = rownames(found), df = found$Df, statistic = found$LRT, p_value = found[["Pr(>Chi)"]])
}
statistics <- function(fit) list(
  deviance = fit$deviance, null_deviance = fit$null.deviance, log_likelihood = c(logLik(fit)), aic = AIC(fit),
  bic = BIC(fit), df_residual = fit$df.residual, df_null = fit$df.null, se = unname(sqrt(diag(vcov(fit)))),
  se_hc3 = unname(sqrt(colSums((model.matrix(fit) %*% vcov(fit) * residuals(fit, "working") * weights(fit, "working") /
    (1 - hatvalues(fit)))^2)))
)

crossed <- exact(low ~ age * smoke + race + poly(lwt, 2), data = birthwt)
predicted <- predict(crossed, birthwt[1:5, ], se.fit = TRUE)
answers <- list(
  crossed = tests(crossed),
  additive = tests(exact(low ~ age + smoke + race + poly(lwt, 2), data = birthwt)),
  aliased = tests(exact(low ~ age + race_black + race, data = birthwt)),
  predicted = list(log_odds = unname(predicted$fit), std_error = unname(predicted$se.fit)),
  fractional = statistics(exact(low ~ age + race, data = birthwt, weights = w)),
  weighted_counts = statistics(exact(cbind(ncases, ncontrols) ~ alcgp, data = esoph, weights = w)),
  proportions = statistics(exact(ncases / (ncases + ncontrols) ~ alcgp, data = esoph, weights = ncases + ncontrols)),
  no_intercept = statistics(exact(low ~ 0 + age + lwt + offset(smoke / 2), data = birthwt))
)

json <- function(x) {
  if (is.list(x)) return(paste0("{\n", paste0('"', names(x), '": ', sapply(x, json), collapse = ",\n"), "}"))
  cells <- if (is.character(x)) paste0('"', x, '"') else ifelse(is.na(x), "null", sprintf("%.15g", x))
  if (length(x) == 1) cells else paste0("[", paste(cells, collapse = ", "), "]")
}
writeLines(json(answers), "r_answers.json")
