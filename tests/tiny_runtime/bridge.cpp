// The tests call the runtime through ctypes.
