"""`pdfnet adapt`: a model for a new site, from a few labelled frames and many unlabelled ones."""
