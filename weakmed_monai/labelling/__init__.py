"""Turn the user's own boxes into masks, with a trained model, and write them as a data set."""
