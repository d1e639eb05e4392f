"""The order of the waiting units, the turn that each gets, and the loop around them."""
