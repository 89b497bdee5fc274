"""What can only be learnt by running kernels on a device."""
