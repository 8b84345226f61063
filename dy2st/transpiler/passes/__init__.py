"""The rewrites, one to a file. `dy2st.transpiler.pipeline` lists them in order."""
