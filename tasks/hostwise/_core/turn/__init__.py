"""One host's turn: pacing, robots.txt, DNS health, logging in, classifying and recording."""
