"""What every job needs: errors, threads, files and tables."""
