"""`pdfnet segment` on several recordings. Each is a job, which runs in a process of its own."""
