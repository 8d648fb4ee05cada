from oncotriage.cli.main import main

main()
