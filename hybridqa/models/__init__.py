"""The networks and the folders that store them. Internal: answer through `hybridqa.Reader`."""
