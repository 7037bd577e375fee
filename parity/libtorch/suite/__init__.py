"""The bundled suite, which tests libtorch."""
