"""The configs that every task's bundle is generated from."""
