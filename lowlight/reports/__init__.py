"""Tables, figures and pages from the result files of a study. This layer builds no model."""
