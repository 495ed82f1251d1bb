"""Reports: from results on disk to statistics, figures, tables and one HTML page."""
