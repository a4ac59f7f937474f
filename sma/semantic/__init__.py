"""The semantic graph: concepts, the edges between them, and the GNN that reads them."""
