"""Speed and quality runs. `make bench` and `make quality` start them."""
