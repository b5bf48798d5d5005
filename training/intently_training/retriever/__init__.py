"""The first stage: a sequential model whose intents retrieve items by inner product.

In shapes, B is batch, L history length, D width, K intents and N items.
"""
