"""Steps through time: ODEs, filters, Markov chains and recurrent networks."""
