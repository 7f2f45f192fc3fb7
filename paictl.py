"""`python paictl.py …`, as OpenPAI spelled it, is the installed `paictl …`."""

from pai_management.cli.main import main

if __name__ == "__main__":
    main()
