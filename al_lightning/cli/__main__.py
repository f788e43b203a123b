from al_lightning.cli import main

main()
