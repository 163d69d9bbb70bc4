# Usage: Rscript glmnet.R FOLDER fit|cv ALPHA THRESH. Writes FOLDER/out: the seconds taken, then the results.
suppressMessages(library(glmnet))
args <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  file <- file.path(args[1], name)
  readBin(file, "double", file.size(file) / 8)
}
shape <- read("shape")
x <- if (file.exists(file.path(args[1], "i"))) {
  Matrix::sparseMatrix(i = read("i") + 1, p = read("p"), x = read("x"), dims = shape)
} else {
  matrix(read("x"), shape[1])
}
y <- read("y")
glmnet.control(fdev = 0, devmax = 1, mxitnr = 1000)
options <- list(
  family = if (max(y) > 1) "multinomial" else "binomial", alpha = as.numeric(args[3]), lambda = read("lams"),
  standardize = FALSE, control = list(thresh = as.numeric(args[4]), maxit = 1e8)
)
if (args[2] == "cv") options$foldid <- (seq_along(y) - 1) %% 10 + 1
run <- function() do.call(if (args[2] == "cv") "cv.glmnet" else "glmnet", c(list(quote(x), quote(y)), options))
timed <- function() {
  started <- Sys.time()
  fit <<- run()
  as.numeric(Sys.time() - started, units = "secs")
}
seconds <- timed()
if (seconds < 1) seconds <- median(replicate(3, timed()))
results <- if (args[2] == "cv") fit$cvm else unlist(lapply(c(coef(fit)), function(b) as.vector(as.matrix(b))))
writeBin(c(seconds, unname(results)), file.path(args[1], "out"))
