"""One module for each kind of thing. `pai_platform.api.app` says where their routers are hung."""
