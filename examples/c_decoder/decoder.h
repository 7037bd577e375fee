enum { VOCABULARY = 20, WIDTH = 16, HIDDEN = 24, BLOCKS = 2, MOST_TOKENS = 32 };

/* Writes the logits after each of `count` tokens. `weights` are in the order of Python's. */
void decode(float* logits, const int* tokens, const float* weights, int count);
