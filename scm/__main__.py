from scm.cli import main

main()
