"""tpx timed beside its peers. Nothing here is installed with tpx."""
