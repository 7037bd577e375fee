"""Results as text, JSON and the tracker."""
