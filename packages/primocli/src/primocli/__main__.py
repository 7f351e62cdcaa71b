from primocli.main import main

main()
