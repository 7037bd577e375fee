int times(int n);
