"""What all operators share: the libraries, arrays, handles, descriptors and errors."""
