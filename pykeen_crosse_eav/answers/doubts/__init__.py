"""Find the known facts that look wrong, and what they should be.

A cell is taken to be a true value that went through a noisy channel. Its odds of being wrong are

    sum over other values v of P(v | rest of the row) P(cell | v)  /  P(cell | rest of the row) P(no error)

No count behind these has seen the cell. The rates of errors are estimated from the data, by expectation maximisation.
"""
