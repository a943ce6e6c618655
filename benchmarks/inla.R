# Print R-INLA's seconds for the model of fits.py, given the directory with rows.csv and edges.csv.
suppressMessages(library(INLA))
input_directory <- commandArgs(trailingOnly = TRUE)[1]
rows <- read.csv(file.path(input_directory, "rows.csv"))
edges <- read.csv(file.path(input_directory, "edges.csv"))
area_count <- nrow(rows)
graph <- Matrix::sparseMatrix(i = c(edges$i, edges$j), j = c(edges$j, edges$i), x = 1, dims = c(area_count, area_count))
is_hidden <- is.na(rows$deaths)
cells <- data.frame(
  y = ifelse(is_hidden, rows$deaths_low, rows$deaths),
  low = ifelse(is_hidden, rows$deaths_low, -1), high = ifelse(is_hidden, rows$deaths_high, -1),
  poverty = as.numeric(scale(rows$poverty)), area = seq_len(area_count)
)
expected <- rows$population * sum(ifelse(is_hidden, (cells$low + cells$high) / 2, cells$y)) / sum(rows$population)
priors <- list(prec = list(prior = "pc.prec", param = c(1, 0.01)), phi = list(prior = "pc", param = c(0.5, 0.5)))
result <- inla(
  inla.mdata(cbind(y, low, high)) ~ poverty + f(area, model = "bym2", graph = graph, scale.model = TRUE, hyper = priors),
  family = "cenpoisson2", data = cells, E = expected, control.predictor = list(compute = TRUE),
  control.fixed = list(prec = 0.01, prec.intercept = 0.01)
)
# This excludes the time in R, most of which computes the prior of phi.
cat(result$cpu.used[["Running"]], "\n")
