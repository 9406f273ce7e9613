from bater.cli.main import main

raise SystemExit(main())
