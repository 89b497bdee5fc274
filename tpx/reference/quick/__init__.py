"""The NumPy device's short cuts for float32. The float64 oracle takes none of them, and so checks them."""
