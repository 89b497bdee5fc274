"""The parts of `tpx map`."""
