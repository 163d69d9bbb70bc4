"""`glmnet` and `cv_glmnet`: the interface of the R package, on certified paths."""
