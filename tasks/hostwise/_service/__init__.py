"""What can be done to a deployment. The Python interface, the command, Flower and peers all call this."""
