"""Write vectors and their metadata to .npz and Parquet files."""
