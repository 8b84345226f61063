from benchmarks.suite import Suite

suite = Suite(__package__)
