from tracejury.cli.main import main

main()
