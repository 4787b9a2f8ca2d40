"""Gymnasium's and PettingZoo's environments, as the bridge makes and steps them."""
